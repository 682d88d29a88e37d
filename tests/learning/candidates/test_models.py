"""Renamed struct fields keep their keys in `candidate.json`."""

import msgspec

from agent_kit.learning.candidates.models import CandidateFile

STORED_RECORD = b"""{
    "items": [{"id": "r-00000001", "kind": "rule", "drafted": "0123abcd"}],
    "decisions": [
        {"id": "c-1", "item": "r-00000001", "time": "", "action": "approve", "number": 0, "by": "Pat",
         "settles": ["r-00000002"]}
    ]
}"""


def test_stored_keys_decode_into_their_fields():
    record = msgspec.json.decode(STORED_RECORD, type=CandidateFile)
    assert record.items[0].draft_digest == "0123abcd"
    assert record.decisions[0].candidate_id == "r-00000001"
    assert record.decisions[0].resolved_conflict_ids == ["r-00000002"]
