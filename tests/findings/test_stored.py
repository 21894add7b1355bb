import json
from importlib.metadata import version
from pathlib import Path
from zlib import crc32

from dse.findings.stored import basis, stored_report
from dse.records.source import open_source


def test_a_report_that_the_last_release_stored_is_not_shown_again(tmp_path):
    record = open_source(Path(__file__).parents[1] / "fixtures" / "format-1")
    # That release's checksum, as it would be even if the version had stayed the same.
    facts = (
        version("cuda-mpi-dse"),
        (record.header.structure.op_names, record.header.provenance),
        [(trial.status, trial.seconds) for trial in record.trials],
        [retime.seconds for retime in record.retimes],
        len(record.entries),
    )
    for stamp, is_shown in ((crc32(json.dumps(facts).encode()), False), (basis(record), True)):
        (tmp_path / "report.json").write_text(json.dumps({"basis": stamp, "method": "default"}))
        assert (stored_report(record, tmp_path, "default") is not None) == is_shown
