import asyncio

import pytest

from tests.support.programs import PROGRAMS
from tests.support.site import rules, site

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth"


@pytest.mark.full
async def test_schemathesis_finds_no_server_error_and_no_reply_that_departs_from_it(tmp_path):
    async with site(tmp_path, lambda _: "Yes.", policy=rules(wait="deny")) as user:
        run = await user.start()
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.run_id" = "{run}"\n')
        process = await asyncio.create_subprocess_exec(
            PROGRAMS / "schemathesis" / "bin" / "schemathesis",
            *("run", f"{user.served.url}/v1/openapi.json", "--url", user.served.url),
            *("--header", f"Authorization: Bearer {user.token}", "--checks", CHECKS),
            *("--phases", "fuzzing", "--max-examples", "5", "--seed", "1"),
            *("--request-timeout", "60", "--suppress-health-check", "all"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
        )
        report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
