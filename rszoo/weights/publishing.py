"""`publish`: a model folder to the Hugging Face Hub."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import CommitOperationAdd, errors

from rszoo import hub
from rszoo.errors import RszooError
from rszoo.models.factory import create_model, needs_network, resolve, saved_folder
from rszoo.outputs.files import read_json
from rszoo.weights.card import PLACEHOLDER, model_card
from rszoo.weights.description import describe
from rszoo.weights.folder import CARD, CONFIG, WEIGHTS, read_section


def publish(
    folder: str | Path, repo_id: str, *, public: bool = False, with_places: bool = False
) -> dict[str, Any]:
    """Upload a model's config, weights and card in one commit. Its report and list of images stay here.

    Args:
        folder: A model folder, or the name of weights that ship with rszoo.
        repo_id: ``owner/name``. It is created if it does not exist.
        public: Create a public repository, or upload to one.
        with_places: Also upload the footprints of the training images, which say where on Earth they lie.

    Returns:
        The `url`, the `model` name to load it by, whether it is `private`, the `commit` and the `files`.

    Raises:
        RszooError: The model does not load, the repository is public unasked, or the Hub refuses.
    """
    if not hub.is_repository_name(repo_id):
        raise RszooError(f"A repository is named owner/name, not {repo_id!r}.")
    root = saved_folder(resolve(folder))
    if root is None or not (root / WEIGHTS).is_file():
        raise RszooError(f"{folder} is not a model folder with a {WEIGHTS}, as `rszoo train` writes.")
    if stored := needs_network(root):
        raise RszooError(f"{folder} needs the code of {stored}, which nobody could load from the Hub.")
    card = _card(root, create_model(root)).replace(PLACEHOLDER, f'rszoo.create_model("hf-hub:{repo_id}")')
    if not huggingface_hub.get_token():
        raise RszooError("Publishing needs a token with write access. Run `hf auth login`, or set HF_TOKEN.")
    files: dict[str, Path | bytes] = {CONFIG: root / CONFIG, WEIGHTS: root / WEIGHTS, CARD: card.encode()}
    config = read_json(root / CONFIG)
    if not with_places and config.get("rszoo", {}).pop("footprints", None):
        files[CONFIG] = json.dumps(config, indent=2).encode()
    api = huggingface_hub.HfApi()
    try:
        url = api.create_repo(repo_id, private=not public, exist_ok=True)
        private = bool(api.model_info(repo_id).private)  # one that existed keeps its visibility
        if not (private or public):
            raise RszooError(
                f"{repo_id} exists and is public, so nothing was uploaded. Give --public to go on."
            )
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        commit = api.create_commit(repo_id, additions, commit_message="Upload the model with rszoo")
    except RszooError:
        raise
    except errors.HfHubHTTPError as error:
        reason = error.server_message or hub.reason(error)
        advice = " Check that your token may write there." * (error.response.status_code in (401, 403))
        raise RszooError(f"The Hugging Face Hub refused {repo_id}: {reason.rstrip('.')}.{advice}") from error
    except Exception as error:  # the type of a network error depends on the client's HTTP library
        raise RszooError(f"{repo_id} could not be uploaded: {hub.reason(error)}.") from error
    return {
        "url": str(url),
        "model": f"hf-hub:{repo_id}",
        "private": private,
        "commit": commit.oid,
        "files": list(files),
    }


def _card(root: Path, model: Any) -> str:
    """The folder's own card, which its owner may have edited, or else a new one."""
    if (root / CARD).is_file():
        return (root / CARD).read_text(encoding="utf-8-sig", errors="replace")
    facts = read_section(root / CONFIG).get("facts", {})
    return model_card(model.pretrained_cfg["architecture"], describe(model), facts)
