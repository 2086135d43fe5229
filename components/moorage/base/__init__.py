"""What every layer uses: problems, documents with their lines, and Pulumi's state as data."""
