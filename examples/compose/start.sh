#!/bin/sh
# With no exec, this shell remains the app's parent.
echo "starting on $(hostname)"
python3 app.py
echo "the app has ended"
