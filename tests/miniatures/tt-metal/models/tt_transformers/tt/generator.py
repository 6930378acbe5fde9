class Generator:
    """Like upstream's, it warms up at the first request, whatever the plugin's settings say."""

    def __init__(self, model):
        self.model = model
        self.already_warmed_up_prefill = False

    def warmup_model_prefill(self):
        if not self.already_warmed_up_prefill:
            self.already_warmed_up_prefill = True
            self.model.warm_up()
