from graphmill.store.run import Run


def render_report(run: Run, version: str | None = None, error: str | None = None) -> str:
    return f"<title>{run.config.name}</title>"
