"""What a run over files did, and how to say it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from atdsr.errors import AtdsrError

_OTHER_MODELS = {
    "denoise": "dejpeg for JPEG's blocks, or photo-x2 for a soft picture",
    "dejpeg": "denoise for noise, or photo-x2 for a soft picture",
    "sr-x2": "photo-x2 for a soft, noisy or compressed picture",
    "sr-x4": "photo-x4 for a soft, noisy or compressed picture",
}
_ANY_MODEL = "denoise for noise, dejpeg for JPEG's blocks, or sr-x2 and sr-x4 for a clean picture"


@dataclass
class Outcome:
    written: dict[Path, Path] = field(default_factory=dict)  # input -> output
    tiled: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)  # their outputs were there already
    passed_over: list[Path] = field(default_factory=list)  # named, but not images
    failed: dict[Path, str] = field(default_factory=dict)  # input -> a message that names it
    models: dict[Path, list[str]] = field(default_factory=dict)  # input -> the models, as they ran
    device: str = ""
    seconds: float = 0
    barely_changed: list[Path] = field(default_factory=list)
    remarks: dict[str, list[Path]] = field(default_factory=dict)  # a sentence -> the inputs it is about

    def remark(self, source: Path, sentence: str) -> None:
        sources = self.remarks.setdefault(sentence, [])
        if source not in sources[-1:]:
            sources.append(source)

    def note_barely_changed(self, source: Path) -> None:
        self.barely_changed.append(source)
        advice = _OTHER_MODELS.get(self.models[source][-1], _ANY_MODEL)
        self.remark(source, f"the model barely changed it. Of the bundled ones, try {advice}")

    def notes(self) -> Iterator[str]:
        """Each thing worth knowing, once."""
        yield from (f"{path}: passed over, not a known kind of image" for path in self.passed_over)
        for sentence, sources in self.remarks.items():
            if sources := [source for source in sources if source in self.written]:
                yield f"{sources[0]}{f' and {len(sources) - 1} more' if sources[1:] else ''}: {sentence}."

    def summary(self, output: Path) -> str:
        counts = {"in tiles": self.tiled, "skipped as already there": self.skipped}
        text = f"Restored {len(self.written)} image(s) into {output}"
        text += "".join(f", {len(paths)} {remark}" for remark, paths in counts.items() if paths)
        chains = dict.fromkeys(" then ".join(self.models[source]) for source in self.written)
        return (
            f"{text}, with {' or '.join(chains)} on {self.device} in {self.seconds:.1f} s."
            if chains
            else f"{text}."
        )

    def raise_for_failures(self) -> None:
        if self.failed:
            total = len(self.written) + len(self.skipped) + len(self.failed)
            headline = f"{len(self.failed)} of {total} images were not restored:"
            raise AtdsrError("\n  ".join([headline, *self.failed.values()]))
