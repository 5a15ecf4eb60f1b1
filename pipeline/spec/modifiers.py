"""The kinds of noise that `aug-` datasets and the trainer add."""

MODIFIERS = (
    *("mix", "mix-cjk", "mix-nocase"),
    *("title", "upper", "typos", "punct", "noise", "inline-noise", "short"),
)
