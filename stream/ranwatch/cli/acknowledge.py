from ranwatch.cli.options import IncidentId, Note
from ranwatch.settings import KafkaSettings


def acknowledge(incident_id: IncidentId, kafka: KafkaSettings, note: Note = "") -> None:
    """Record that somebody is working on an incident. It stays open."""
    from ranwatch import actions
    from ranwatch.kafka.action_log import write_actions
    from ranwatch.kafka.incident_log import latest_incidents
    from ranwatch.tools.lookup import find_incident
    from ranwatch.views.actions import receipt

    action = actions.acknowledge(find_incident(latest_incidents(kafka), incident_id), note=note)
    write_actions(kafka, [action])
    print(receipt(action))
