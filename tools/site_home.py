"""A MkDocs hook that makes the README the site's first page."""

import re
from pathlib import Path

from mkdocs.structure.files import File

README = Path(__file__).resolve().parent.parent / "README.md"


def on_files(files, config):
    # The site holds docs/ alone, so links to the rest of the repository become plain text.
    text = re.sub(r"\[([^]]+)\]\((?!docs/|https?:|#)[^)]+\)", r"\1", README.read_text("utf-8"))
    files.append(File.generated(config, "index.md", content=text.replace("](docs/", "](")))
    return files
