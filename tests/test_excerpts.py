import msgspec
import numpy as np

from ranwatch import excerpts
from ranwatch.events import Blame, Excerpt, Incident

RELEASED = (
    b'{"id":"a","event":"open","ts":5000,"since":4000,"cell":"c","ue":null,"severity":"major",'
    b'"score":2,"ues":1,"kpis":[{"name":"rsrp","observed":-120,"expected":-90}],"model":"m"}'
)


def test_an_event_without_a_cause_still_decodes():
    incident = msgspec.json.decode(RELEASED, type=Incident)
    assert (incident.cause, incident.summary) == ("unknown", "")
    assert excerpts.read(incident) is None


def test_an_excerpt_is_read_back_from_json_and_a_damaged_one_is_left_out():
    points = np.array([[-1, np.nan, np.nan, -90], [0.5, 2, 7, -120]], "<f4").tobytes()
    excerpt = Excerpt(points, np.array([-100, -80], "<f4").tobytes(), ["17"])
    incident = msgspec.structs.replace(
        msgspec.json.decode(RELEASED, type=Incident), excerpt=excerpt
    )
    traces = excerpts.read(msgspec.json.decode(msgspec.json.encode(incident), type=Incident))
    assert (traces.ts.tolist(), traces.cluster.tolist()) == ([3000, 4500], [-1, 2])
    values, *rest = traces.kpis["rsrp"]
    assert (values.tolist(), rest, traces.ues) == ([-90, -120], [-90, -100, -80], ("17",))
    other_kpis = [Blame("rsrp", 1, 2), Blame("sinr", 1, 2)]
    assert excerpts.read(msgspec.structs.replace(incident, kpis=other_kpis)) is None
