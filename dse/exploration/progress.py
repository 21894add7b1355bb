"""Progress on stderr: a bar on a terminal, and a plain line now and then in a batch log."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from dse.core.record import Record
from dse.findings.finalists import Ranking

_LINE_SECONDS, _BAR_SECONDS = 10.0, 0.1


def wants_bar(style: str) -> bool:
    return style == "bar" or (style == "auto" and sys.stderr.isatty())


class Display:
    def __init__(self, style: str) -> None:
        self._silent = style == "none"
        self._began: tuple[float, int] | None = None
        self._shown = 0.0
        self._bar = None
        if wants_bar(style):
            # No refresh thread, which would disturb the timings.
            self._bar = Progress(
                BarColumn(bar_width=12),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True, force_terminal=True),
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task("")

    def say(self, text: str) -> None:
        """Warnings and news, which even a silent display passes on."""
        if self._bar is not None:
            self._bar.console.print(f"dse: {text}", markup=False, highlight=False, soft_wrap=True)
        else:
            print(f"dse: {text}", file=sys.stderr, flush=True)

    def tell(self, text: str) -> None:
        if not self._silent:
            self.say(text)

    def update(self, record: Record, budget: int, final: bool = False) -> None:
        now, count = time.monotonic(), len(record.trials)
        self._began = self._began or (now, count)
        began, first = self._began
        due = final or now - self._shown >= (_BAR_SECONDS if self._bar else _LINE_SECONDS)
        if self._silent or not due:
            return
        self._shown = now
        text = f"{count}/{budget} schedules"
        ranking = Ranking(record)
        if ranking.times:
            best = ranking.seconds(ranking.best)
            how = record.header.how_timed
            text += f", best {best * 1e6:,.1f} us ({how}, {record.header.backend})"
            if ranking.finalists:  # This time is fairer than the line before, and often longer.
                text += " in the play-off"
        if count > first and not final:
            left = (now - began) / (count - first) * max(0, budget - count)
            text += f", {timedelta(seconds=round(left))} left"
        if self._bar is None:
            self.say(text)
            return
        self._bar.update(self._task, description=text, completed=count, total=budget, refresh=True)
        self._bar.start()
        self._bar.console.show_cursor(True)  # An abort would leave it hidden.

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
