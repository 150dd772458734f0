# What a runner needs: no LLVM, XGBoost or SQLite.

# The daemon's side.
