"""Option text as it stands in other people's fstab. Each mounts with gcsfuse's own helper."""

# The text, and what our line says beyond `rw,_netdev,nofail,allow_other`.
TAKEN = {
    "allow_other,default_permissions": "",
    "suid,dev": "",
    "defaults,nouser,auto,exec,async,no_netdev,comment": "",
    "owner,group,nolazytime,nomand,seclabel": "",
    "nosuid,nodev,user_id=0,group_id=0,rootmode=40000,subtype=gcsfuse": "nodev,nosuid",
    "fsname=data,subtype=bucket,group_id=5": "",
    "dirsync,lazytime,max_read=131072,shared": "dirsync,lazytime,shared,max_read=131072",
    "implicit_dirs=,key_file=,only_dir=": "implicit_dirs",
    "file_mode=00644,dir_mode=55": "dir_mode=055,file_mode=644",
    "max_retry_attempts=+9,stat_cache_max_size_mb=0x10": "max_retry_attempts=9,stat_cache_max_size_mb=16",
    "metadata_cache_ttl_secs=060,rename_dir_limit=1_000": "metadata_cache_ttl_secs=48,rename_dir_limit=1000",
    "limit_ops_per_sec=1E3,max_retry_sleep=.5s": "limit_ops_per_sec=1E3,max_retry_sleep=.5s",
    r"app_name=a\040b": "app_name=a b",
}
# The helper takes these on Debian 12, but not on Debian 13. Our line leaves them out.
ONCE_TAKEN = ["norelatime", "nostrictatime", "diratime", "loud", "noiversion", "symfollow"]
# Each is refused, and fails with the helper too.
REFUSED = ["users", "relatime", "strictatime", "nodiratime", "allow_root", "nonempty", "silent", "dir_mode=1777"]
