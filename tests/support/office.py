"""LibreOffice, to save files as another program does and to check those that Vagus saves."""

import subprocess


def convert(files, kind, folder):
    """Open the files in LibreOffice, and save them in `folder` in the format `kind`."""
    profile = f"-env:UserInstallation={(folder.parent / 'libreoffice').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", kind, "--outdir", folder, *files]
    subprocess.run(command, capture_output=True, check=True, timeout=150)
    return [folder / file.with_suffix(f".{kind.partition(':')[0]}").name for file in files]
