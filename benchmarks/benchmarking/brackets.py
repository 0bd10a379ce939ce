"""Reads string-to-tree outputs, as examples/translation/string_to_tree tokenises them."""


def is_bracket(token: str) -> bool:
    return token.startswith(("(", ")")) and token.endswith("▁")


def is_well_formed(tokens: list[str]) -> bool:
    """Whether there are words, and each phrase holds some and is closed by its own label."""
    open_labels: list[str] = []
    has_word = False  # Since the latest opening bracket.
    for token in tokens:
        if not is_bracket(token):
            has_word = True
        elif token.startswith("("):
            open_labels.append(token[1:])
            has_word = False
        elif not (has_word and open_labels and open_labels.pop() == token[1:]):
            return False
    return has_word and not open_labels
