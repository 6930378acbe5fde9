"""Send a server the requests that it really gets. The server's own counts set their order, and not the clock."""

import random
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing

from tt_wheels.errors import Failed
from tt_wheels.tenstorrent.serving import arguments
from tt_wheels.tenstorrent.serving.client import Client
from tt_wheels.tenstorrent.serving.defaults import BLOCK_SIZE, MAX_SEQUENCES
from tt_wheels.tenstorrent.serving.small_model import SmallModel, ordinary_tokens

TOKENS = 4  # a plugin that takes decode for prefill still gives the first
_COMPLETIONS = "/v1/completions"
_MOST_TOKENS = 400  # for requests that only hold their slots until they are cancelled
_LONG_PROMPT = 150  # upstream pads a prefill to 128 tokens, or else to a larger size
_SECONDS_BETWEEN_LOOKS = 0.05


def _slots(serve_arguments: Sequence[str]) -> int:
    sequences = arguments.value_of(serve_arguments, "max-num-seqs") or MAX_SEQUENCES
    replicas = arguments.value_of(serve_arguments, "data-parallel-size") or 1
    return int(sequences) * int(replicas)


def _check_count(path: str, count: object, wanted: int) -> None:
    if count != wanted:
        raise Failed(f"{path} gave {count} tokens, not the {wanted} that were asked for")


class _Traffic:
    def __init__(self, client: Client, model: SmallModel) -> None:
        self.client = client
        self.model = model
        self.seeded = random.Random(0)
        context = client.models()[model.folder]["max_model_len"]
        self.longest: int = context // 2

    def prompt(self, length: int) -> list[int]:
        return self.seeded.choices(ordinary_tokens(self.model.vocabulary), k=min(length, self.longest))

    def body(self, options: Mapping[str, object]) -> dict[str, object]:
        return {"model": self.model.folder, "max_tokens": TOKENS, "ignore_eos": True, "temperature": 0, **options}

    def complete(self, path: str, **options: object) -> None:
        _check_count(path, self.client.field(path, self.body(options), "usage", "completion_tokens"), TOKENS)

    def stream(self, **options: object) -> None:
        events = list(self.client.stream(_COMPLETIONS, self.body({**options, "return_token_ids": True})))
        count = sum(len(choice["token_ids"]) for event in events for choice in event["choices"])
        _check_count(_COMPLETIONS, count, TOKENS)

    def hold_slots(self, cancelled: threading.Event, **options: object) -> None:
        body = self.body({**options, "max_tokens": min(_MOST_TOKENS, self.longest)})
        with closing(self.client.stream(_COMPLETIONS, body)) as events:
            for _ in events:
                if cancelled.is_set():
                    return

    def wait_for(self, state: str, count: int, requests: Sequence[Future[None]]) -> None:
        """Wait until this many requests are running or waiting, or until one of `requests` has ended."""
        while not wait(requests, _SECONDS_BETWEEN_LOOKS, "FIRST_COMPLETED").done:
            counts = re.findall(rf"(?m)^vllm:num_requests_{state}\{{.*\}} (\S+)$", self.client.call("/metrics"))
            if sum(map(float, counts)) >= count:
                return


def _overfill(traffic: _Traffic, slots: int) -> None:
    """Fill every slot, let two more requests wait, and then free two slots in one step."""
    cancel_many = threading.Event()
    cancel_pair = threading.Event()
    mixed = [traffic.prompt(_LONG_PROMPT), *(traffic.prompt(3 + number % 40) for number in range(slots - 3))]
    with ThreadPoolExecutor(4) as pool:
        try:
            holders = [pool.submit(traffic.hold_slots, cancel_many, prompt=mixed)]
            traffic.wait_for("running", len(mixed), holders)
            # The engine gets the cancellation of both samples as one message.
            holders.append(pool.submit(traffic.hold_slots, cancel_pair, prompt=traffic.prompt(7), n=2, temperature=1))
            traffic.wait_for("running", slots, holders)
            waiting = [
                pool.submit(traffic.complete, _COMPLETIONS, prompt=traffic.prompt(5), temperature=0.8, top_p=0.9),
                pool.submit(traffic.stream, prompt=traffic.prompt(33)),
            ]
            traffic.wait_for("waiting", len(waiting), [*holders, *waiting])
            cancel_pair.set()
            if slots < 3:  # the pair may hold no slot
                cancel_many.set()
            wait(waiting)
        finally:
            cancel_pair.set()
            cancel_many.set()
    for request in [*waiting, *holders]:
        request.result()


def send(client: Client, model: SmallModel) -> None:
    """Fail unless each request that is not cancelled gets all its tokens."""
    traffic = _Traffic(client, model)
    if model.can_chat:
        traffic.complete("/v1/chat/completions", messages=[{"role": "user", "content": "t10 t11 t12"}])
    prefix = traffic.prompt(BLOCK_SIZE + 6)
    traffic.complete(_COMPLETIONS, prompt=prefix)
    _overfill(traffic, _slots(model.arguments))
    traffic.complete(_COMPLETIONS, prompt=prefix[:-3] + traffic.prompt(3))
