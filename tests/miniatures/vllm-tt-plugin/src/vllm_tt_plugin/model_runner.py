"""Turn a step of vLLM's scheduler into calls of the adapter. No metadata states their keywords."""

from dataclasses import dataclass, field

import numpy
import torch
from vllm.model_executor.model_loader.utils import get_model_architecture
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput


@dataclass
class Sequence:
    tokens: list[int]
    prompt_length: int
    temperature: float
    computed: int
    """As the scheduler counts before the step: in a decode, one fewer than there are tokens."""
    cache: dict = field(default_factory=dict)
    reported: tuple = ()
    """The last token and the 20 likeliest tokens, and their log-probabilities."""

    def is_prefilling(self):
        return self.computed < self.prompt_length

    def sample(self, logits):
        if self.temperature == 0:
            token = logits.argmax()
        else:
            token = torch.multinomial(torch.softmax(logits / self.temperature, dim=-1), 1)
        self.tokens.append(int(token))
        ids = [int(token), *logits.topk(20).indices.tolist()]
        self.reported = (ids, logits.log_softmax(-1)[ids].tolist())


class TTModelRunner:
    def __init__(self, vllm_config, mesh_device, trace_mode):
        self.vllm_config = vllm_config
        self.mesh_device = mesh_device
        self.trace_mode = trace_mode
        self.sequences = {}
        self.model = None

    def load_model(self):
        model_config = self.vllm_config.model_config
        adapter, _ = get_model_architecture(model_config)
        self.model = adapter.initialize_vllm_model(
            model_config.hf_config,
            self.mesh_device,
            max_batch_size=self.vllm_config.scheduler_config.max_num_seqs,
            max_seq_len=model_config.max_model_len,
        )

    def execute_model(self, step):
        self._follow(step)
        names = list(step.num_scheduled_tokens)
        decoding = []
        for name in names:
            sequence = self.sequences[name]
            if sequence.is_prefilling():
                self._prefill(sequence)
            else:
                decoding.append(sequence)
        if decoding:
            self._decode(decoding)
        return ModelRunnerOutput(
            req_ids=names,
            req_id_to_index={name: index for index, name in enumerate(names)},
            sampled_token_ids=[self.sequences[name].tokens[-1:] for name in names],
            logprobs=LogprobsLists(
                logprob_token_ids=numpy.array([self.sequences[name].reported[0] for name in names]),
                logprobs=numpy.array([self.sequences[name].reported[1] for name in names]),
                sampled_token_ranks=numpy.ones(len(names), int),
            ),
        )

    def _follow(self, step):
        for name in step.finished_req_ids:
            self.sequences.pop(name, None)
        for new in step.scheduled_new_reqs:
            self.sequences[new.req_id] = Sequence(
                tokens=list(new.prompt_token_ids),
                prompt_length=len(new.prompt_token_ids),
                temperature=new.sampling_params.temperature,
                computed=new.num_computed_tokens,
            )
        running = step.scheduled_cached_reqs
        for name, computed in zip(running.req_ids, running.num_computed_tokens, strict=True):
            self.sequences[name].computed = computed

    def _prefill(self, sequence):
        logits = self.model.prefill_forward(
            tokens=torch.tensor([sequence.tokens]),
            prompt_lens=[len(sequence.tokens)],
            start_pos=[sequence.computed],
            kv_cache=[sequence.cache],
            enable_trace=self.trace_mode == "all",
        )
        sequence.sample(logits[0, -1])

    def _decode(self, sequences):
        logits = self.model.decode_forward(
            tokens=torch.tensor([sequence.tokens[-1:] for sequence in sequences]),
            start_pos=torch.tensor([sequence.computed for sequence in sequences]),
            kv_cache=[sequence.cache for sequence in sequences],
            enable_trace=self.trace_mode != "none",
            read_from_device=True,
        )
        for row, sequence in enumerate(sequences):
            sequence.sample(logits[row, -1])
