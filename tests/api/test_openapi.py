import json

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from keepsight_service.protocol import Header, parse_message
from tests.support.wire import open_session

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture(scope="module")
def spec(server_url):
    return schemathesis.openapi.from_url(f"{server_url}/openapi.json")


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_generated_requests_get_answers_that_the_spec_describes(spec, http, clip, mode):
    operations = [result.ok() for result in spec.get_all_operations()]
    if mode == schemathesis.GenerationMode.NEGATIVE:
        operations = [operation for operation in operations if operation.body]

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.one_of([operation.as_strategy(mode) for operation in operations]))
    def call(case):
        case.call_and_validate(checks=CHECKS)
        if case.path_parameters:
            case.path_parameters["id"] = open_session(http, clip).rpartition("/")[2]
            case.call_and_validate(checks=CHECKS)

    call()


def test_real_answers_match_the_spec(spec, http, clip):
    opened = http.post("/v1/sessions", params=clip.query, content=clip.jpegs[0])
    tracked = http.post(f"{opened.headers['location']}/frames", content=clip.jpegs[1])
    assert spec["/v1/sessions"]["POST"].is_valid_response(opened)
    assert spec["/v1/sessions/{id}/frames"]["POST"].is_valid_response(tracked)


@pytest.mark.parametrize(("name", "kind"), [("FrameResult", "result"), ("SessionInfo", "session")])
def test_the_examples_are_valid_messages(http, name, kind):
    (example,) = http.get("/openapi.json").json()["components"]["schemas"][name]["examples"]
    assert parse_message(json.dumps(example)).type == kind


def test_the_envelopes_header_has_a_schema_which_a_form_shares(http):
    spec = http.get("/openapi.json").json()
    schemas = spec["components"]["schemas"]
    fields = schemas["EnvelopeHeader"]["properties"]
    assert fields.keys() == Header.model_fields.keys()
    assert fields["detections"]["anyOf"][0] == {"$ref": "#/components/schemas/Detections"}
    assert schemas["Detections"]["properties"].keys() == {"boxes", "scores", "labels", "seq"}
    body = spec["paths"]["/v1/sessions/{id}/frames"]["post"]["requestBody"]["content"]
    assert body["multipart/form-data"]["schema"]["properties"].keys() == {"frame", *fields}
