"""The `train` section: where training runs. Only LightGCN's choice to sample depends on it."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from graphmill.config.base import Amount, OneOrMore, Section

Command = Annotated[str, Field(max_length=32_000)]  # shlex takes quadratic time


class Train(Section):
    #: Where to train. `auto` is `cuda` if there is a GPU, and otherwise `cpu`.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    #: The number of ranks on each host: by default 1, or one for each GPU. CPU ranks divide the cores between them.
    processes: int | None = Field(None, ge=1, le=1024)
    #: The GPUs to use, by number, as in `[2, 3]`. By default all are used.
    gpus: Annotated[list[NonNegativeInt], OneOrMore, Field(min_length=1)] | None = None
    #: The memory that one rank may use on its device. By default it is 90% of the GPU's free memory.
    memory_gb: Amount | None = None
    hosts: int = Field(1, ge=1, le=4096)  #: The number of hosts that train together.
    #: A command that runs a program on a host, as in `ssh gpu-{host}`, or a list with one for each host.
    launch: Annotated[list[Command], OneOrMore, Field(min_length=1)] | None = None
    #: The Python that `launch` starts on each host. By default it has the same path as graphmill's own.
    python: str | None = None
    queue: str | None = None  #: The Airflow queue of the training tasks.
    pool: str | None = None  #: The Airflow pool of the training tasks. It must exist.
    checkpoint_seconds: float = Field(300, ge=0)  #: The time between checkpoints.
    timeout_seconds: float = Field(300, ge=2, le=1e9)  #: How long a rank may be silent before it counts as failed.
    join_seconds: Amount = 900  #: How long hosts and ranks wait for each other to start.
    max_restarts: NonNegativeInt = 3  #: How many times one task restarts training after a fault.
    #: Give the same vectors on every run. It works only on the CPU, and uses one thread for each rank.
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
