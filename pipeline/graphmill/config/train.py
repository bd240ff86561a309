"""The `train` section: where training runs. Nothing here changes what is computed."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from graphmill.config.base import Amount, OneOrMore, Section

Command = Annotated[str, Field(max_length=32_000)]  # shlex takes quadratic time


class Train(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    processes: int | None = Field(None, ge=1, le=1024)
    gpus: Annotated[list[NonNegativeInt], OneOrMore, Field(min_length=1)] | None = None
    memory_gb: Amount | None = None
    hosts: int = Field(1, ge=1, le=4096)
    launch: Annotated[list[Command], OneOrMore, Field(min_length=1)] | None = None
    python: str | None = None
    queue: str | None = None
    pool: str | None = None
    checkpoint_seconds: float = Field(300, ge=0)
    timeout_seconds: float = Field(300, ge=2, le=1e9)
    join_seconds: Amount = 900
    max_restarts: NonNegativeInt = 3
    deterministic: bool = False

    @model_validator(mode="after")
    def _devices_agree(self) -> Self:
        if self.gpus and self.device == "cpu":
            raise ValueError("gpus picks cards, but device is cpu. Remove one of the two.")
        if self.gpus and len(set(self.gpus)) < len(self.gpus):
            raise ValueError(f"gpus is {self.gpus}, which names a card twice. List each card once.")
        if self.gpus and self.processes not in (None, len(self.gpus)):
            raise ValueError(
                f"processes is {self.processes}, but gpus names {len(self.gpus)} cards, each with one process. "
                "Remove processes."
            )
        if self.deterministic and (self.gpus or self.device == "cuda"):
            raise ValueError("deterministic works on the CPU only. Remove it, or set device: cpu.")
        return self

    @model_validator(mode="after")
    def _every_host_has_a_command(self) -> Self:
        if self.launch and len(self.launch) not in (1, self.hosts):
            raise ValueError(
                f"launch has {len(self.launch)} commands for {self.hosts} hosts. "
                'Give one for each host, or one for all, as in "ssh gpu-{host}".'
            )
        for host in range(len(self.launch or ())):
            self.launch_command(host)
        return self

    def launch_command(self, host: int) -> list[str]:
        commands = self.launch or [""]
        return shlex.split(commands[host % len(commands)].replace("{host}", str(host)))
