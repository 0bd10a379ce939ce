"""What preprocessing kept, dropped and noticed."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Summary:
    """Counts for one split, or for a chunk of one."""

    kept: int = 0
    notes: Counter[str] = field(default_factory=Counter)
    first_lines: dict[str, int] = field(default_factory=dict)
    tokens: Counter[str] = field(default_factory=Counter)  # By language.
    unknown: Counter[str] = field(default_factory=Counter)
    depths: Counter[int] = field(default_factory=Counter)

    def note(self, what: str, line: int) -> None:
        self.notes[what] += 1
        self.first_lines.setdefault(what, line)

    def count(self, language: str, ids: list[int], unknown: int) -> None:
        self.tokens[language] += len(ids)
        self.unknown[language] += ids.count(unknown)

    def add(self, later: "Summary") -> None:
        self.kept += later.kept
        self.notes += later.notes
        self.first_lines = later.first_lines | self.first_lines
        self.tokens += later.tokens
        self.unknown += later.unknown
        self.depths += later.depths

    def describe(self, split: str, lines: int) -> str:
        rows = [f"{split}: {lines:,} read, {self.kept:,} kept, {lines - self.kept:,} dropped"]
        for what, count in self.notes.most_common():
            rows.append(f"{what}: {count:,} (first at line {self.first_lines[what]})")
        for language, count in self.tokens.items():
            rows.append(
                f"{language}: {count:,} tokens, {self.unknown[language] / count:.3%} unknown"
            )
        if self.depths:
            mean = sum(depth * n for depth, n in self.depths.items()) / self.depths.total()
            rows.append(f"tree depth: mean {mean:.1f}, deepest {max(self.depths)}")
        return "\n  ".join(rows)
