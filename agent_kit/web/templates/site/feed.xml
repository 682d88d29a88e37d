<?xml version="1.0" encoding="utf-8"?>
{# Only the day is published. At noon UTC, a reader in almost any time zone shows that day. #}
{% set newest = posts and posts[0].date or "1970-01-01" %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ site.id.urn }}</id>
  <title>{{ site.title }}</title>
  <author><name>{{ site.title }}</name></author>
  <updated>{{ newest }}T12:00:00Z</updated>
  <link href="index.html"/>
  {% for post in posts %}
  <entry>
    <id>{{ feed_ids[post.name] }}</id>
    <title>{{ post.heading }}</title>
    <updated>{{ post.date or newest }}T12:00:00Z</updated>
    <link href="{{ post.name }}.html"/>
    <content type="html">{{ post.text|markdown|forceescape }}</content>
  </entry>
  {% endfor %}
</feed>
