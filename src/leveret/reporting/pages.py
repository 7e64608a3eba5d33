"""Self-contained HTML pages. Template values are escaped, and a content security policy blocks all requests."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from leveret.io.atomic import PathLike, atomic_write


def write_page(path: PathLike, template: str, title: str, **context: object) -> None:
    """Render a file of `templates/`. Each extends `page.html`, whose blocks are style, content and script."""
    environment = Environment(
        loader=PackageLoader("leveret.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(title=title, **context)
    with atomic_write(path, durable=False) as stream:
        stream.write(page.encode(errors="replace"))
