"""Makes graphmill's processes fail on cue. Python imports this at start-up when its folder is on PYTHONPATH.

SABOTAGE is JSON: do `action` in `rank` (null: any process) at the `count`-th `event`, which is "start", "step", or
a pattern for the path of a write. The file `marker` keeps it to once, except for "disk full" and "crawl".
"crawl" notes there the seconds that it adds to each event.

With SHARE_A_CARD, all ranks train on the first card. With SIMULATED_CARDS, the host seems to have two.
"""

import errno
import json
import os
import re
import signal
import sys
import time
from pathlib import Path

PLAN = json.loads(os.environ.get("SABOTAGE", "null"))
CRAWL_SECONDS = 2.7
seen = 0


def kill_command():
    import psutil

    this = psutil.Process()
    next(each for each in (this, *this.parents()) if each.cmdline()[1:3] == ["-m", "graphmill"]).kill()
    time.sleep(600)


def happened():
    global seen
    seen += 1
    if PLAN["action"] == "disk full" and seen >= PLAN["count"]:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if PLAN["action"] == "crawl":
        with open(PLAN["marker"], "a") as marker:
            print(CRAWL_SECONDS, file=marker)
        time.sleep(CRAWL_SECONDS)
    elif seen == PLAN["count"] and not Path(PLAN["marker"]).exists():
        Path(PLAN["marker"]).touch()
        {
            "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
            "freeze": lambda: os.kill(os.getpid(), signal.SIGSTOP),
            "hang": lambda: time.sleep(600),
            "dawdle": lambda: time.sleep(20),
            "kill command": kill_command,
        }[PLAN["action"]]()


def hook(owner, name, applies):
    original = getattr(owner, name)

    def hooked(self, *arguments, **options):
        if applies(self):
            happened()
        return original(self, *arguments, **options)

    setattr(owner, name, hooked)


def is_bystander():
    """Whether the fault is over, or is for another rank. Those who start the victim must be its real ancestors."""
    is_over = Path(PLAN["marker"]).exists() and PLAN["action"] not in ("disk full", "crawl")
    return is_over or (PLAN["rank"] is not None and os.environ.get("RANK") not in (None, str(PLAN["rank"])))


if "GRAPHMILL_FORKS" in os.environ and (not PLAN or is_bystander()):
    from stand_in import hand_over

    hand_over()

if "SIMULATED_CARDS" in os.environ:
    sys.path.append(str(Path(__file__).parents[2]))
    from simulated_card.host import simulated_cards

    (simulation := simulated_cards()).__enter__()

if "SHARE_A_CARD" in os.environ:
    import torch

    from graphmill.train import devices
    from graphmill.train.distributed import cards

    devices.choose_devices = lambda settings: [torch.device("cuda", 0)] * settings.processes
    cards.require_own_cards = lambda _: None
    # NCCL accepts one card twice only from two hosts, between which it uses sockets.
    os.environ["NCCL_HOSTID"] = f"host-{os.environ.get('RANK')}"

if PLAN and (PLAN["rank"] is None or os.environ.get("RANK") == str(PLAN["rank"])):
    from graphmill.store.location import Location
    from graphmill.train.distributed.heartbeat import Heartbeat

    if PLAN["event"] == "start":
        happened()
    elif PLAN["event"] == "step":
        hook(Heartbeat, "set_progress", lambda _: True)
    else:
        for method in ("write", "create"):
            hook(Location, method, lambda location: re.search(PLAN["event"], location.url))
