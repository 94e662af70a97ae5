"""Visual output: figures, heat maps, HTML reports and notebook display."""
