site: unknown
