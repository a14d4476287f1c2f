"""A report's page, made in this process."""

from pathlib import Path

from fedkeys.report.groups import grouped
from fedkeys.report.page import report_files
from fedkeys.report.runs import read_runs


def report_page(*folders):
    [page] = report_files(grouped(read_runs(folders)), Path("report.html")).values()
    return page.decode()
