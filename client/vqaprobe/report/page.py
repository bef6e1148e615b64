"""report.html: one file that opens offline."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from vqaprobe.analyses.cross_image import MIN_IMAGES
from vqaprobe.report.figures import figure_urls
from vqaprobe.report.findings import findings


def render_page(report: dict[str, Any]) -> str:
    environment = Environment(loader=PackageLoader("vqaprobe.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["percent"] = lambda value: "–" if value is None else f"{value:.1f}%"
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template("page.html").render(
        report=report, findings=findings(report), figures=figure_urls(report), min_images=MIN_IMAGES
    )
