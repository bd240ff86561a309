"""Why a shadow model is not in a version."""

from graphmill.store.records import Document


class Failure(Document):
    """The last failure of a step that only shadows need. It is in the run's folder."""

    stage: str
    reason: str  # which quotes no ID, since a version keeps it
    detail: str = ""  # the error's own words, which may

    def describe(self, model: str, is_shadow: bool = True) -> str:
        subject = f'Shadow model "{model}" is' if is_shadow else f'The shadows that blend "{model}" are'
        return f"{subject} left out: {self.reason}.\n{self.detail}".strip()


class FailedShadows(Document):
    """Those that a version goes without. It is created once, so that every attempt to publish agrees."""

    failures: dict[str, Failure]
