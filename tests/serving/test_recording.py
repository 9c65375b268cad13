"""Recording with no router, for an application that has no log yet."""

import pytest

from polyroute import Project
from tests.conftest import read_rows
from tests.proxy import LiveServer, chat, client_of, sse
from tests.serving.test_served_logs import stream_of
from tests.tickets import SYSTEM, TICKET

pytestmark = pytest.mark.slow


def test_with_no_router_it_records_a_log_that_imports_with_its_requests(root):
    project, path = Project(root), root / "log.jsonl"
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "billing"}]}
    with LiveServer() as server:
        model = "model=custom", "model.name=dear", "model.id=dear", "provider=custom"
        address = f"provider.base_url={server.url}"
        with project.serve(*model, address, record=path, port=0, workers=0) as service:
            client = client_of(service.url)
            server.script((500, {}, {}), "refund")
            with pytest.raises(Exception, match="500"):
                chat(client, TICKET, [SYSTEM], "dear")
            reply = chat(client, TICKET, [SYSTEM], "dear", extra_body={"api_key": "secret"})
            server.parts = stream_of("refund")
            list(chat(client, f"{TICKET}!", [SYSTEM], "dear", stream=True))
            server.parts = [sse(type="response.completed", response={"object": "response", "output": [said]})]
            list(client.responses.create(instructions=SYSTEM["content"], input=f"{TICKET}?", stream=True))
    assert reply.polyroute["reason"] == "no-router" and "polyroute import" in str(service)
    assert "secret" not in path.read_text()
    assert [row["request"]["messages"][0] for row in read_rows(path)] == [SYSTEM] * 3
    project.import_responses(path)
    stored = project.responses(model="dear")
    assert sorted(stored["response"]) == ["billing", "refund", "refund"] and set(stored["strategy"]) == {
        "as_is"
    }
