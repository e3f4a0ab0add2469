"""Which processors may stand behind the spool."""

import pytest

from spanmill.pipeline.config.load import load_config
from spanmill.pipeline.errors import UserError
from support.sidecar import config_file


@pytest.mark.parametrize("name", ["schema_check", "normalize", "pii_hash"])
def test_a_processor_that_needs_records_as_they_arrive_is_refused_behind_a_trace_processor(tmp_path, name):
    config = f"""
        receivers: {{otlp: {{protocols: {{http: }}}}}}
        processors: {{accounting: , {name}: }}
        exporters: {{debug: }}
        service: {{pipelines: {{traces: {{receivers: [otlp], processors: [accounting, {name}], exporters: [debug]}}}}}}
    """
    with pytest.raises(UserError, match=f"{name} must come before accounting"):
        load_config(config_file(tmp_path, config))
