# The protocol with no SDK: a JSON-RPC message a line, on a Unix socket.
use strict;
use warnings;
use IO::Socket::UNIX;
use JSON::PP;

my $monitor = IO::Socket::UNIX->new(Peer => $ENV{SHIPWAY_MONITOR}) or die "cannot reach the engine: $!";
my $id = 0;

sub call {
    my ($method, %params) = @_;
    print $monitor encode_json({ jsonrpc => '2.0', id => ++$id, method => $method, params => \%params }), "\n";
    my $reply = decode_json(scalar <$monitor>);
    die "$reply->{error}{message}\n" if $reply->{error};
    return $reply->{result};
}

call(hello => protocol => 1);
call(register => kind => 'secrets', name => 'seed', spec => { generate => { bytes => 4 } });
my $seed = call(await => value => '${secrets.seed}');
if ($seed->{known}) {
    my $side = hex($seed->{value}) % 2 ? 'heads' : 'tails';
    call(register => kind => 'jobs', name => 'toss', spec => { image => 'busybox:1.37', command => ['echo', "it is $side"] });
}
call('commit');
