"""`vagus completion`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from vagus.cli.dispatch import build_app
from vagus.cli.frame import ConfigFile

Shell = Literal["bash", "zsh", "fish", "powershell"]


def completion(
    shell: Annotated[Shell, Parameter(help='For bash: eval "$(vagus completion bash)"')],
    /,
    *,
    config: ConfigFile = None,
) -> None:
    print(build_app().generate_completion(shell=shell))
