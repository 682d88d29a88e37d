"""The published static site. It is generated from its manifest, site.json, which contains only published text."""

import uuid
from typing import Annotated

import msgspec

from agent_kit.project.installation import FORMAT_VERSION, require_supported_format
from agent_kit.util.errors import KitError
from agent_kit.util.text import truncate_line
from agent_kit.web.markdown import strip_markdown
from agent_kit.web.rendering import STATIC_DIRECTORY, render_template

MANIFEST_FILE_NAME = "site.json"
_MAX_HEADING_LENGTH = 60


class Post(msgspec.Struct):
    # The stem of the page's file name: a digest, so that it does not reveal the entry's id.
    name: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{12}\Z")]
    title: str
    date: str
    text: str

    @property
    def heading(self) -> str:
        return self.title or truncate_line(strip_markdown(self.text), _MAX_HEADING_LENGTH)


class Site(msgspec.Struct, rename={"format": "agent-kit"}):
    format: int
    id: uuid.UUID  # random; identifies the site to feed readers
    title: str
    posts: list[Post]


def parse_manifest(data: bytes | None, location: object) -> Site:
    """Parse site.json, or return an empty site if `data` is None. `location` is named in error messages."""
    if data is None:
        return Site(FORMAT_VERSION, uuid.uuid4(), title="Diary", posts=[])
    try:
        site = msgspec.json.decode(data, type=Site)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise KitError(
            f"{location} is not the {MANIFEST_FILE_NAME} of a published diary: {error}. Move or rename it."
        ) from None
    require_supported_format(site.format, location)
    return site


def build_site_files(site: Site) -> dict[str, bytes]:
    """Return the content of each file by name. The manifest is first, so that it is written first."""
    posts = sorted(site.posts, key=lambda post: post.date)[::-1]
    feed_ids = {post.name: uuid.uuid5(site.id, post.name).urn for post in posts}
    site_files = {
        MANIFEST_FILE_NAME: msgspec.json.format(msgspec.json.encode(site)) + b"\n",
        "style.css": (STATIC_DIRECTORY / "base.css").read_bytes(),
        "index.html": render_template("site/page.html", site=site, posts=posts, is_index=True).encode(),
        "feed.xml": render_template("site/feed.xml", site=site, posts=posts, feed_ids=feed_ids).encode(),
    }
    for post in posts:
        page = render_template("site/page.html", site=site, posts=[post], is_index=False)
        site_files[f"{post.name}.html"] = page.encode()
    return site_files
