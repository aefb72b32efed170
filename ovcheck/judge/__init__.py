"""Pure numpy: verdicts, onsets and causes."""
