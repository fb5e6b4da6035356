"""Users' text in Markdown and LaTeX, where it must stay text."""

import re

# An underscore between two letters or digits cannot start emphasis, and model names are full of those.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Braces keep a row's first character from being read as an option of the `\\` or rule before it.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "≈": r"$\approx$",
        "−": "$-$",
        "–": "--",
    }
)


def markdown(text: object) -> str:
    """One line of Markdown that shows `text`, also inside a table cell."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(str(text).split())).translate(_ENTITIES)


def latex(text: object) -> str:
    """One line of LaTeX that shows `text`, also inside a table cell."""
    return " ".join(str(text).split()).translate(_LATEX)
