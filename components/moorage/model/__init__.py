"""What the files say, validated."""
