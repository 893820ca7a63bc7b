"""Making the user's text safe to print."""


def printable(text: str) -> str:
    """The text with each control or invisible character spelt out, so that it does nothing."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
