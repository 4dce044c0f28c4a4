# Lets th make user namespaces where AppArmor restricts them. It confines nothing else.
# A job inherits this profile and gains nothing by it: its seccomp filter refuses namespaces.

abi <abi/4.0>,
include <tunables/global>

profile th "/usr/bin/th" flags=(unconfined) {
  userns,

  include if exists <local/th>
}
