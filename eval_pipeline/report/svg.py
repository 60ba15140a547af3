"""SVG elements whose attributes and text are escaped."""

from markupsafe import Markup, escape

from eval_pipeline.report.document import Bar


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


def draw_bar(bar: Bar) -> Markup:
    """Draws a bar that stretches to the width of its table cell."""
    parts = [tip(bar.label)]
    if bar.solid is not None and bar.band:
        parts += [_span(*bar.band, "proposed", 14), _span(0, bar.solid, "sure", 14)]
    else:
        parts += [_span(0, 1, "track"), *([_span(*bar.band, "band")] if bar.band else [])]
    if bar.mark is not None:
        parts.append(tag("line", x1=_percent(bar.mark), x2=_percent(bar.mark), y1=0, y2=18, kind="mark"))
    if bar.dot is not None:
        parts.append(tag("circle", cx=_percent(bar.dot), cy=9, r=4.5, kind="dot"))
    return picture(bar.label, *parts, kind="bar")


def _span(start: float, end: float, kind: str, height: int = 8) -> Markup:
    width = _percent(min(end, 1) - max(start, 0))
    return tag("rect", x=_percent(start), width=width, y=9 - height // 2, height=height, rx=3, kind=kind)


def _percent(share: float) -> str:
    return f"{min(max(share, 0), 1):.1%}"


def _value(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(value)
