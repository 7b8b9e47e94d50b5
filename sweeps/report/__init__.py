def write_report(record):
    return []
