"""All that touches a user's file: tables, folders, arrays and rasters. It gives columns and unread images."""
