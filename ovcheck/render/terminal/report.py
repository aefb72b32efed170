"""A report that was merged from several commands, for a terminal or a log.

Like that of a fuzz run, it is a list of faults, with no table of operators or cases.
"""

from ovcheck.render.terminal.fuzz import print_report as print_report
