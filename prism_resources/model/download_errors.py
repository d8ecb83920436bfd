"""The cause and remedy of a failed download from the hub. Importable without torch."""

import re
from urllib.request import getproxies


def describe_download_error(error: BaseException, cache_directory: str) -> str:
    """Classify `error` by its chain of causes, since huggingface_hub wraps most failures.

    The xet backend reports system errors only as text, so the messages are searched too.
    """
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    types = {base.__name__ for cause in causes for base in type(cause).__mro__}
    statuses = {getattr(getattr(cause, "response", None), "status_code", 0) for cause in causes}
    text = " ".join(map(str, causes))
    first_line = str(causes[-1]).strip().partition("\n")[0]
    detail = f"{type(causes[-1]).__name__}: {first_line}"
    is_unreachable = bool(types & {"TransportError", "ConnectionError", "TimeoutError"})
    if re.search(r"No space left|not enough space|quota exceeded|StorageFull", text):
        return (
            f"The disk that holds {cache_directory} is full or over quota. Free some space, or "
            "set HF_HOME to a directory on another disk."
        )
    if re.search(r"Read-only file system|Permission denied|Access is denied", text):
        return (
            f"The cache {cache_directory} is not writable ({detail}). Set HF_HOME to a writable "
            "directory."
        )
    if "OfflineModeIsEnabled" in types:
        return "HF_HUB_OFFLINE is set. Unset it to download the model once."
    if (
        "ProxyError" in types
        or 407 in statuses
        or re.search(r"tunnel error|Proxy Authentication", text)
        or (is_unreachable and getproxies().keys() & {"http", "https", "all"})
    ):
        return (
            f"The proxy refused or dropped the connection ({detail}). Check HTTPS_PROXY and its "
            "credentials, or ask its administrator to allow huggingface.co."
        )
    if "GatedRepoError" in types:
        return "The model is gated. Request access on its page on the hub, and run `hf auth login`."
    if "RevisionNotFoundError" in types:
        return "The repository has no such revision. Set revision to a branch, tag or commit of it."
    if types & {"RepositoryNotFoundError", "HFValidationError"}:
        return (
            "The Hugging Face hub has no such repository. Check the "
            "spelling; for a private model, run `hf auth login`."
        )
    if (status := max(statuses)) >= 500 or status == 429:
        return f"The Hugging Face hub is unavailable (HTTP {status}). Try again later."
    if is_unreachable:
        return f"The Hugging Face hub is unreachable ({detail}). Check the network connection."
    return f"The download failed ({detail})."
