"""A preflight on the console."""

from __future__ import annotations

from typing import Sequence

from isaac_eval.outputs.preflight import tables
from isaac_eval.outputs.survival import named_with_differences
from isaac_eval.store.preflight import PreflightRecord
from isaac_eval.terminal import Terminal


def show_preflight(terminal: Terminal, record: PreflightRecord) -> None:
    """Prints each manoeuvre, then the joints, and last what most needs to be seen."""
    line = terminal.line
    line("")
    line(f"Preflight of {named_with_differences(record)}", "bold")
    for sentence in tables.conditions(record):
        line(sentence)
    own = {name: tables.manoeuvre_table(record, name) for name in record["manoeuvres"]}
    first = next(iter(own.values()))
    widths = _widths(first._replace(rows=[row for table in own.values() for row in table.rows]))
    line("")
    line(_row(first.header, first.layout, widths, "  "), "bold")
    for name, played in record["manoeuvres"].items():
        line(f"{name}, {played['episodes']} episodes. {played['summary']}", "bold")
        for row in own[name].rows:
            line(_row(row, first.layout, widths, "  "))
        if sweep := tables.sweep_table(played):
            _show(terminal, sweep, "  ")
    _show(terminal, tables.joint_table(record))
    line(tables.JOINT_NOTE, "dim")
    _show(terminal, tables.worst_table(record))
    line(tables.NO_SAFE_LIMITS, "dim")
    line(
        "isaac-eval check takes limits of your own, as in max.preflight/chatter=N. docs/preflight.md names them.", "dim"
    )
    for sentence in filter(None, (tables.falls(record), *record["unmeasured"].values())):
        line(sentence, "bold yellow")


def _widths(table: tables.Table) -> list[int]:
    return [max(map(len, column)) for column in zip(table.header, *table.rows)]


def _row(cells: Sequence[str], layout: str, widths: Sequence[int], indent: str) -> str:
    padded = (
        cell.ljust(width) if kind in "wW" else cell.rjust(width) for cell, kind, width in zip(cells, layout, widths)
    )
    return (indent + "   ".join(padded)).rstrip()


def _show(terminal: Terminal, table: tables.Table, indent: str = "") -> None:
    widths = _widths(table)
    terminal.line("")
    terminal.line(_row(table.header, table.layout, widths, indent), "bold")
    for row in table.rows:
        terminal.line(_row(row, table.layout, widths, indent))
