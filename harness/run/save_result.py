"""Stores the result of a command, and writes its report. Nothing here can change the outcome."""

import logging

from proofmill.harness.record.build_result import REPORT_FILE
from proofmill.harness.record.result import Result
from proofmill.harness.record.store import RunRecord
from proofmill.harness.report.html.page import write_report

logger = logging.getLogger(__name__)


def save_result(record: RunRecord, result: Result) -> None:
    """Store the result, and write the HTML report. Not even Ctrl-C in the report is raised."""
    record.end(result)
    try:
        # A report from before the run was resumed must not pass for this one.
        (record.folder / REPORT_FILE).unlink(missing_ok=True)
        write_report(record.folder)
    except (Exception, KeyboardInterrupt):
        logger.info("The report was not written", exc_info=True)
