"""SVG elements whose attributes and text are escaped."""

from markupsafe import Markup, escape


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`kind` is the class. An underscore in an attribute's name is a hyphen, and None leaves it out."""
    written = "".join(
        f' {"class" if key == "kind" else key.replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{''.join(map(escape, children))}</{name}>")


def picture(label: str, *children: Markup, **attributes: object) -> Markup:
    """An image that a screen reader announces as `label`."""
    return tag("svg", *children, role="img", aria_label=label, **attributes)


def tip(text: str) -> Markup:
    return tag("title", text)


def _value(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(value)
