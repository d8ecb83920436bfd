"""The sparse design: seeds share the σ × ρ grid between them, as in a Latin square."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import product


def assign_doses(
    seed_index: int, cohort_index: int, sigma_count: int, rho_count: int, share_count: int
) -> list[tuple[int, int]]:
    """Return the (σ, ρ) grid indices of the seed at `seed_index` in its cohort.

    Each `share_count` consecutive seeds form a square, which covers the grid once. A square is the
    cyclic one with its rows, columns and symbols shuffled, so no share lies along a diagonal
    except by chance.
    """
    square, index_in_square = divmod(seed_index, share_count)
    rows, columns, symbols = (
        shuffle_by_hash(range(size), f"{cohort_index} {square} {name}")
        for name, size in {"sigma": sigma_count, "rho": rho_count, "seed": share_count}.items()
    )
    grid = product(range(sigma_count), range(rho_count))
    return [
        (i, j) for i, j in grid if (rows[i] + columns[j]) % share_count == symbols[index_in_square]
    ]


def check_share_count(sigma_count: int, rho_count: int, share_count: int) -> str | None:
    """Return an error message unless the grid divides into `share_count` equal shares."""
    valid_counts = [
        n
        for n in range(1, max(sigma_count, rho_count) + 1)
        if sigma_count % n == 0 or rho_count % n == 0
    ]
    if share_count in valid_counts:
        return None
    return (
        f"{share_count} does not divide the number of values of sigma ({sigma_count}) or of rho "
        f"({rho_count}), so the seeds cannot get even shares. "
        f"Choose from: {', '.join(map(str, valid_counts))}."
    )


def shuffle_by_hash[T](values: Iterable[T], key: str) -> list[T]:
    """Sort `values` by hash, since `random.shuffle` can change between versions."""
    return sorted(values, key=lambda value: sha256(f"{key} {value}".encode()).digest())
