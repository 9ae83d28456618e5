# shellcheck shell=bash
# A private CA with one server and one client certificate, and a second CA that signed neither.

# make_certificates FOLDER
make_certificates() (
  openssl=$(debian_program openssl openssl)
  mkdir -p "$1"
  cd "$1" || exit

  # certificate FILE COMMON_NAME OPTION...
  certificate() {
    "$openssl" req -x509 -config /dev/null -newkey rsa:2048 -nodes -days 365 \
      -keyout "$1.key" -out "$1.crt" -subj "/CN=$2" "${@:3}" 2>>openssl.log
  }
  authority=(-addext 'basicConstraints=critical,CA:TRUE' -addext 'keyUsage=keyCertSign')
  signed=(-CA ca.crt -CAkey ca.key -addext 'basicConstraints=CA:FALSE')

  certificate ca 'Rowferry test CA' "${authority[@]}"
  certificate other-ca 'Unrelated CA' "${authority[@]}"
  certificate server localhost "${signed[@]}" -addext 'subjectAltName=DNS:localhost,IP:127.0.0.1'
  certificate client rowferry_certificate "${signed[@]}" -addext 'extendedKeyUsage=clientAuth'
  chmod 600 ./*.key
)
