"""Downloads from the Hugging Face Hub that fail at once, with one message.

When a file is not cached and the Hub does not answer, `huggingface_hub` retries for a long while. So one
plain request goes first.
"""

import os
import re
import time
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from rszoo.errors import RszooError

# The client reads this variable when it is imported, which timm may have done before `import rszoo` set it.
constants.HF_HUB_DISABLE_TELEMETRY |= os.environ.get("HF_HUB_DISABLE_TELEMETRY") == "1"

_PAUSES = (0.5, 1.0)  # seconds before asking again, when the Hub answers with a fault of its own
_RATE_LIMITED = 429


def is_repository_name(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) is not None


def no_model_folder(text: str) -> RszooError:
    hint = f" For a model on the Hub, write hf-hub:{text}." if is_repository_name(text) else ""
    return RszooError(f"There is no model folder {Path(text.removeprefix('local-dir:')).expanduser()}.{hint}")


def reason(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def obstacle(
    repository: str, file: str, revision: str | None = None, repo_type: str | None = None
) -> RszooError | None:
    """Ask the Hub about `file`. Returns the error to raise if the cache cannot stand in, or else None."""
    pauses = list(_PAUSES)
    while True:
        try:
            url = huggingface_hub.hf_hub_url(repository, file, revision=revision, repo_type=repo_type)
            huggingface_hub.get_hf_file_metadata(url)
        except errors.RemoteEntryNotFoundError:
            pass  # the repository is there, and may hold its content under another name
        except errors.HfHubHTTPError as error:
            if error.response.status_code >= 500 and pauses:
                time.sleep(pauses.pop(0))
                continue
            if error.response.status_code != _RATE_LIMITED:  # the download waits that out, and says so
                return _explained(error, repository, revision)
        except Exception as error:  # the type of a network error depends on the client's HTTP library
            return _explained(error, repository, revision)
        return None


def _explained(error: Exception, repository: str, revision: str | None) -> RszooError:
    if isinstance(error, errors.RevisionNotFoundError):
        message = f"{repository} on the Hugging Face Hub has no branch, tag or commit {revision!r}."
    elif isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        message = (
            f"The Hugging Face Hub has no {repository} that you may read. If it is private or gated, "
            "run `hf auth login`."
        )
    elif isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403):
        cause = (error.server_message or reason(error)).rstrip(".")
        message = f"The Hugging Face Hub refused {repository}: {cause}. Check your token: `hf auth whoami`."
    elif isinstance(error, errors.OfflineModeIsEnabled):
        message = f"{repository} is not in the cache, and HF_HUB_OFFLINE forbids downloading it."
    else:
        message = (
            f"{repository} is not in the cache, and the Hugging Face Hub cannot be reached: {reason(error)}."
        )
    explained = RszooError(message)
    explained.__cause__ = error
    return explained


def _cached(repository: str, file: str, revision: str | None, repo_type: str | None) -> object:
    """The file's path as text, a marker if the repository is known to lack it, or else None."""
    try:
        return huggingface_hub.try_to_load_from_cache(
            repository, file, revision=revision, repo_type=repo_type
        )
    except errors.HFValidationError as error:
        raise _explained(error, repository, revision) from error


def require(repository: str, file: str, revision: str | None = None, repo_type: str | None = None) -> None:
    """Raise unless the cache knows about `file`, or the Hub answers for its repository."""
    where = (repository, file, revision, repo_type)
    if _cached(*where) is None and (error := obstacle(*where)):
        raise error


def download(repository: str, file: str, revision: str | None = None, repo_type: str | None = None) -> Path:
    where = (repository, file, revision, repo_type)
    cached = _cached(*where)
    if not isinstance(cached, str) and (refusal := obstacle(*where)):
        raise refusal
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision, repo_type=repo_type))
    except errors.RemoteEntryNotFoundError as error:
        raise RszooError(f"{repository} on the Hugging Face Hub has no {file}.") from error
    except Exception as error:
        if isinstance(cached, str):  # the client falls back by itself, but not when a proxy fails
            return Path(cached)
        raise RszooError(
            f"The download of {file} from {repository} failed: {reason(error.__cause__ or error)}."
        ) from error
