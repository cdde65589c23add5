classes:
  s3.server:
    outputs: { endpoint: string, region: string, access_key: string, secret_key: secret }
    default: s3.server
  s3.bucket:
    outputs: { endpoint: string, bucket: string, region: string, access_key: string, secret_key: secret }
    default: s3.bucket

providers:
  s3.server:
    class: s3.server
    with:
      type: object
      additionalProperties: false
      properties:
        size: { type: string, default: 10Gi }
    secrets:
      key: { generate: { bytes: 24 } }
      signing: { generate: { bytes: 24 } }
    volumes:
      data: { size: "${with.size}" }
    services:
      server:
        image: chrislusf/seaweedfs:4.18
        # The image's own script would reserve gigabytes for each bucket.
        entrypoint: [weed, server]
        command:
          - -dir=/data
          # Its other servers ask for no key, so only the S3 gateway listens beyond the container.
          - -ip=127.0.0.1
          - -ip.bind=127.0.0.1
          - -s3
          - -s3.ip.bind=0.0.0.0
          - -s3.port.iceberg=0
          - -s3.iam.readOnly=false
          # A volume is a file that grows as it is filled, and each bucket takes several.
          - -volume.max=1000
          - -master.volumeSizeLimitMB=1024
          - -volume.preStopSeconds=0
        ports: { s3: 8333 }
        ready: { http: /healthz }
        env:
          AWS_ACCESS_KEY_ID: admin
          AWS_SECRET_ACCESS_KEY: ${secrets.key}
          WEED_JWT_FILER_SIGNING_KEY: ${secrets.signing}
        mounts:
          /data: { volume: data }
        stopTimeout: 60s
    outputs:
      endpoint: http://${services.server.s3}
      region: us-east-1
      access_key: admin
      secret_key: ${secrets.key}

  s3.bucket:
    class: s3.bucket
    with: { type: object, additionalProperties: false }
    inputs:
      server: { class: s3.server, default: s3 }
    storedIn: server
    ensure:
      image: &curl curlimages/curl:8.16.0
      env: &env
        ENDPOINT: ${inputs.server.endpoint}
        REGION: ${inputs.server.region}
        LOGIN: ${inputs.server.access_key}:${inputs.server.secret_key}
        NAME: ${resource.id}
        # Each call gives its body in $body, and fails unless its status is among those named.
        CALLS: |
          call() {
            service=$1 allowed=$2 path=$3
            shift 3
            body=$(printf 'user = "%s"\n' "$(printf %s "$LOGIN" | sed 's/["\\]/\\&/g')" | curl --config - --silent --show-error \
              --retry 5 --retry-connrefused --aws-sigv4 "aws:amz:$REGION:$service" --write-out '%{http_code}' "$@" "$ENDPOINT/$path")
            status=$(printf %s "$body" | tail -c 3)
            case " $allowed " in *" $status "*) ;; *) echo "$service $path $*: $body" && exit 1 ;; esac
          }
          iam() {
            allowed=$1 action=$2
            shift 2
            call iam "$allowed" '' -d Version=2010-05-08 -d "Action=$action" -d "UserName=$NAME" "$@"
          }
          field() { printf %s "$body" | tr '<' '\n' | sed -n "s/^$1>//p"; }
          drop_keys() {
            iam '200 404' ListAccessKeys
            for old in $(field AccessKeyId); do [ "$old" = "$1" ] || iam 200 DeleteAccessKey -d "AccessKeyId=$old"; done
          }
          # A bucket is Shipway's if the user of its name exists, since that is made first and deleted last.
          iam '200 404' GetUser
          has_user=$status
      entrypoint:
        - sh
        - -euc
        - |
          eval "$CALLS"
          call s3 '200 404' "$NAME" --head
          has_bucket=$status
          if [ "$has_bucket" = 200 ] && [ "$has_user" = 404 ]; then
            echo 'a bucket of this name exists, and Shipway did not make it' && exit 1
          fi
          [ "$has_user" = 200 ] || iam 200 CreateUser
          [ "$has_bucket" = 200 ] || call s3 200 "$NAME" -X PUT
          iam 200 PutUserPolicy -d PolicyName=bucket --data-urlencode 'PolicyDocument={"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Action": ["s3:Get*", "s3:Put*", "s3:List*", "s3:DeleteObject", "s3:AbortMultipartUpload"],
            "Resource": ["arn:aws:s3:::'"$NAME"'", "arn:aws:s3:::'"$NAME"'/*"]}]}'

          # The server chooses a key. The last one stays if it is still there; one that was never recorded goes.
          previous() { sed -n 's/.*"previous":{[^}]*"'"$1"'":"\([^"]*\)".*/\1/p' "$SHIPWAY_REQUEST"; }
          key=$(previous access_key) secret=$(previous secret_key)
          drop_keys "$key"
          iam 200 ListAccessKeys
          if [ -z "$(field AccessKeyId)" ]; then
            iam 200 CreateAccessKey
            key=$(field AccessKeyId) secret=$(field SecretAccessKey)
          fi
          printf '{"outputs": {"access_key": "%s", "secret_key": "%s"}}' "$key" "$secret" >"$SHIPWAY_RESULT"
    delete:
      image: *curl
      env: *env
      entrypoint:
        - sh
        - -euc
        - |
          eval "$CALLS"
          [ "$has_user" = 200 ] || exit 0
          call s3 '204 404' "$NAME" -X DELETE
          drop_keys ''
          iam '200 404' DeleteUserPolicy -d PolicyName=bucket
          iam '200 404' DeleteUser
    outputs:
      endpoint: ${inputs.server.endpoint}
      bucket: ${resource.id}
      region: ${inputs.server.region}
