tag: "1"
level: 1
