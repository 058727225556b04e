import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Rejects the topic settings that MSK Serverless does, and compaction for the prefix "plain". */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) {
            return; // Kafka's own
        }
        for (String name : topic.configs().keySet()) {
            if (name.matches("segment\\..*|delete\\.retention\\.ms|min\\.cleanable\\.dirty\\.ratio")) {
                throw new PolicyViolationException("You cannot change some of these settings.");
            }
        }
        if (topic.topic().startsWith("plain.") && topic.configs().containsKey("cleanup.policy")) {
            throw new PolicyViolationException("This tier has no compaction.");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
